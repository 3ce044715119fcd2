"""Fine-mapping: variable selection from z-scores and the correlations (LD) between variants."""
