"""Turning a suite or a master that was written for another runner into an assignment."""
