"""Small fingerprints of what a program computes, and the comparison of two runs by them."""
