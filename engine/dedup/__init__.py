"""Duplicates: how they are found, and which one stands for the rest."""
