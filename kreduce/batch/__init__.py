"""Many cases: checked, reduced and grouped into bugs, here or on a cluster."""
