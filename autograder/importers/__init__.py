"""Turning a suite that was written for another runner into an assignment."""
