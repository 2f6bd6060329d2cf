// parse.js ROUNDS: acorn, which is part of Node, parses Node's own modules.
const acorn = require("internal/deps/acorn/acorn/dist/acorn");
const sources = Object.entries(process.binding("natives")).filter(([name]) => /^(_http|internal\/(fs|streams|util))/.test(name));

for (let round = 0; round < process.argv[2]; round++)
    for (const [, source] of sources)
        acorn.parse(source, { ecmaVersion: "latest", allowReturnOutsideFunction: true });
