"""From a failing case to the smallest one that still fails, and a script that shows it."""
