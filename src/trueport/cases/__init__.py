"""Where cases come from: ATK case files, and the values that they describe."""
