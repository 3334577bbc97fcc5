"""Runs each SQL block of a Markdown page in chDB, and prints the results: query_export.py PAGE FOLDER"""

import json
import os
import re
import sys
from pathlib import Path

import chdb

queries = re.findall(r"```sql\n(.*?)```", Path(sys.argv[1]).read_text(), re.DOTALL)
os.chdir(sys.argv[2])
as_numbers = " SETTINGS output_format_json_quote_64bit_integers = 0"
print(json.dumps([json.loads(chdb.query(query + as_numbers, "JSON").bytes())["data"] for query in queries]))
