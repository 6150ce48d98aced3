"""The reference's answers, saved on one machine and compared with on another."""
