"""The formats that every process shares: settings, zips, results, policy, markers and errors."""
