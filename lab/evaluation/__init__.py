"""Evaluation: runs policies on suites of levels, and reports outcomes and contamination."""
