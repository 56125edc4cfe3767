"""Reads shell text, for the transfer and the porter alike."""
