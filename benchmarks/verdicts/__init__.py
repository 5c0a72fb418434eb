"""Error rates of the leak verdict and of the comparison of builds, by seeded simulation."""
