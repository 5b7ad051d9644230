"""Regional yield trends, and models of the weather's effect on yield."""
