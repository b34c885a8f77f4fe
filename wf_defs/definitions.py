"""What Dagster loads: the project in $WF_PROJECT, or else the one around the working directory."""

from wf_defs.compiler.definitions import project_definitions
from wf_defs.spec.root import find_root

defs = project_definitions(find_root())
