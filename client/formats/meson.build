uses = ['proto/base', 'proto/model', 'proto/wire', 'client/base', 'client/source', 'client/dictionary', 'client/analysis']
libraries = [dependency('libprotobuf-c'), dependency('zlib')]
sources = files(
  'events.c',
  'flame.c',
  'folded.c',
  'format.c',
  'json-parts.c',
  'json.c',
  'metrics.c',
  'otlp.c',
  'pprof.c',
  'saved.c',
  'speedscope.c',
  'svg.c',
)
foreach schema : ['otlp', 'pprof']
  sources += custom_target(
    input: schema + '.proto',
    output: [schema + '.pb-c.c', schema + '.pb-c.h'],
    command: [find_program('protoc'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
  )
endforeach
foreach file : ['page.html', 'flame.css', 'flame.js']
  sources += custom_target(input: '../../data/flame' / file, output: file + '.h', command: list_bytes, capture: true)
endforeach
