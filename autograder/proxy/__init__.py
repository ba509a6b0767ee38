"""The grader's view of a submission: modules, objects, runs and notebooks that live in workers."""
