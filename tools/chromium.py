"""The Chromium flags of the tests and benchmarks. Run as a script, it installs Chromium."""

import os
import shutil
import subprocess
import sys

from playwright.sync_api import Playwright, sync_playwright

from lab.testing.browser import find_chromium

# Host names under .test resolve to loopback. Unlike localhost, they are not secure contexts.
_NETWORK_FLAGS = ("--host-resolver-rules=MAP *.test 127.0.0.1", "--no-proxy-server")
# Each new browser context would start a renderer process for the window's invisible toolbar.
_TOOLBAR_FEATURES = "InitialWebUI,PreloadTopChromeWebUI,WebUIOmniboxAimPopup,WebUIOmniboxPopup"
# Chromium reads only the last --disable-features, so Playwright's own entries are repeated.
_PLAYWRIGHT_FEATURES = (
    "AimEnabled,AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,"
    "DestroyProfileOnBrowserClose,HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,LensOverlay,"
    "MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch,"
    "SuppressFullscreenFromUnfocusedView,ThirdPartyStoragePartitioning"
)
FLAGS = (*_NETWORK_FLAGS, f"--disable-features={_TOOLBAR_FEATURES},{_PLAYWRIGHT_FEATURES}")


def install_chromium(playwright: Playwright) -> None:
    """Install Chromium if there is none: with apt as root, or else with Playwright."""
    if not find_chromium(playwright) and shutil.which("apt-get") and os.geteuid() == 0:
        subprocess.run(["apt-get", "update", "-qq"])
        subprocess.run(["apt-get", "install", "-qqy", "--no-install-recommends", "chromium"])
    if not find_chromium(playwright):
        subprocess.run([sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"])
    if not find_chromium(playwright):
        sys.exit("The browser tests need Chromium on the PATH, e.g. `sudo apt install chromium`.")


if __name__ == "__main__":
    with sync_playwright() as driver:
        install_chromium(driver)
