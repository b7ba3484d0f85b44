# SPDX-License-Identifier: MIT
"""The page that pgstall report --html writes."""
