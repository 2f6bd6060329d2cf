resolve_sources = []
resolve_libraries = []
