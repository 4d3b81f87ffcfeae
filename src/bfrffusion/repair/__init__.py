"""Mending a whole print. Arrays go in and come out; networks are passed as functions."""
