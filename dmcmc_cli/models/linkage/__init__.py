"""Record linkage and de-duplication, which share reading, comparison and candidate pairs."""
