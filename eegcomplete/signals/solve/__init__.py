"""The mean and variance of hidden samples given the others, under the sources."""
