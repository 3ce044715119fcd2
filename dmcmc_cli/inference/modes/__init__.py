"""The search for modes in a box of integers, and the reference that is fitted to them."""
