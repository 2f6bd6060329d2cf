client_sources += files('keys.c', 'print-graph.c', 'print-json.c', 'print-text.c', 'report.c')
