"""Writing music with the generator: what is asked for, its constraints, and the sampling loop."""
