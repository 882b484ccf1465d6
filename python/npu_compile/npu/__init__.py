"""The NPU's back end: it turns linalg generics into the jobs and transfers of a described NPU."""
