uses = ['proto/base', 'proto/model', 'proto/wire', 'client/base', 'client/source', 'client/dictionary', 'client/analysis']
libraries = [dependency('libprotobuf-c'), dependency('zlib')]
sources = files(
  'events.c',
  'firefox.c',
  'folded.c',
  'format.c',
  'html-header.c',
  'html-marks.c',
  'html-timeline.c',
  'html.c',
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

# A page in one file cannot import modules. They are joined, each after those that it imports.
page = '../../data/page'
modules = []
foreach name : ['dom', 'profile', 'state', 'figures', 'tree', 'view', 'changes', 'colours', 'tip', 'graph', 'timeline',
                'table', 'calls', 'header', 'main']
  modules += page / name + '.js'
endforeach
script = custom_target(
  input: modules,
  output: 'page.js',
  command: ['sed', '/^import .*;$/d; /^import /,/;$/d; s/^export //', '@INPUT@'],
  capture: true,
)
foreach name, file : {'page.html': page / 'page.html', 'page.css': page / 'page.css', 'page.js': script}
  sources += custom_target(input: file, output: name + '.h', command: list_bytes, capture: true)
endforeach
