"""Building a synthetic, balanced, paired face data set (Section III-B), a file for each stage."""
