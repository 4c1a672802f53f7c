"""Names the files of an output folder."""

import re

KERNEL = "kernel.cl"
LAUNCH = "kernel.toml"
FOUND_LAUNCH = "found.toml"  # the launch that a search found for the user's own source
PASSING = "passing.cl"  # the nearest kernel that passes with the same launch
COMPILED = "compiled"  # a folder with what the driver has made of both kernels
RESULT = "result.json"
STATE = ".resume.json"
DATA_FILE = re.compile(r"data\d*-[0-9a-f]{12}\.bin")  # A user's file may have such a name too.
# These hold what a vendor gets.
ANONYMIZED = "anonymized"
ARCHIVE = "bundle.zip"
ANONYMIZED_ARCHIVE = "anonymized.zip"
