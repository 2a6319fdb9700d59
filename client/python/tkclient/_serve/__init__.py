"""Offers the daemon's models to other machines, by the Open Inference Protocol."""
