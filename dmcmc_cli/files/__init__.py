"""Users' files in; run folders in and out."""
