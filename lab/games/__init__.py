"""The games' rules, levels and observations. This package does not depend on the learners."""
