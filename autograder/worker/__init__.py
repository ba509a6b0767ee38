"""The only code that runs confined, beside the student's. It knows no test and no score."""
