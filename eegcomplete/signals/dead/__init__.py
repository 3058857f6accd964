"""Channels with too little data of their own, each as a fixed sum of the others."""
