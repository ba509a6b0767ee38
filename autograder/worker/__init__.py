"""The untrusted side. Student code runs here, and nothing here knows a test or a score."""
