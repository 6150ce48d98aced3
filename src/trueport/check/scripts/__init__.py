"""Writing a finding down as a short script that needs only torch and the user's code."""
