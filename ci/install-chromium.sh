#!/bin/sh
# Uses a Chromium that is there, else installs one, else says how.
here=$(dirname "$0")

found() {
  python -c '
import sys
from playwright.sync_api import sync_playwright
from tierwise import TierwiseError
from tierwise.lab.devices.chromium import find_chromium
with sync_playwright() as playwright:
    try:
        find_chromium(playwright)
    except TierwiseError as error:
        sys.exit(str(error))'
}

found 2>/dev/null && exit 0
echo "Installing Chromium"
sh "$here/install-system.sh" chromium || python -m playwright install chromium
found
