client_sources += files('groups.c', 'inquiry.c', 'print-json.c', 'print-text.c', 'trail.c')
