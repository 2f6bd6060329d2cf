descriptions = files('../../data/descriptions.json')
install_data(descriptions)

uses = ['proto/base', 'proto/model']
libraries = [dependency('json-c')]
sources = files(
  'category.c',
  'dictionary-parse.c',
  'dictionary.c',
)
# Built in too, so that the program needs no file beside it.
sources += custom_target(input: descriptions, output: 'descriptions.h', command: list_bytes, capture: true)
