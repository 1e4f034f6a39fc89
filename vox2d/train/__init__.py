"""Train networks on a dataset, score them honestly, and use them on new scans."""
