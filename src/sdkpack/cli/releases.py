from sdkpack.cli.catalog import list_command as list_command
from sdkpack.cli.catalog import show_command as show_command
