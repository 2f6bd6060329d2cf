// scenes.js ADDON MILLISECONDS SCENE...: plays each scene for that much CPU time, under its name as the process's title.
// It prints a line and waits for one before the first, and after the last.
const fs = require("fs");
const { Worker, isMainThread, workerData } = require("worker_threads");

const [addonPath, milliseconds, ...chosen] = isMainThread ? process.argv.slice(2) : workerData;
const numbers = Array.from({ length: 500 }, (_, i) => i);
const addon = { exports: {} };

function leaf(n) {
    let x = 0; for (let i = 0; i < n; i++) x = (x * 31 + numbers[i & 255]) | 0; return x; // line of leaf
}

class Cart {
    static brace = /[{/]/.test(`}${"{"}`) / 2;

    middle(n) {
        return leaf(n) + 1; // line of Cart.middle
    }
}

function Invoice() {}
Invoice.prototype.outer = function (cart, n) {
    return cart.middle(n) + 1; // line of Invoice.outer
};

function chain() {
    const cart = new Cart(), invoice = new Invoice();
    for (let i = 0; i < 1000; i++)
        invoice.outer(cart, 500);
}

function builtin() {
    numbers.slice().sort((a, b) => leaf(500) + b - a); // line of comparison
}

function größe𝒙() {
    return addon.exports(() => { for (let i = 0; i < 100; i++) addon.exports(); });
}

function native() {
    größe𝒙();
}

function allocate() {
    allocate.kept = numbers.map(() => numbers.slice(0, 50).map(x => ({ x })));
}

function regexp() {
    /^(a|b|ab)*c/.test("ab".repeat(14));
}

// A function that counts its argument down.
const countdown = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(
    "0061736d0100000001050160017f0003020100070501016600000a10010e000340200041016b22000d000b0b", "hex"))).exports.f;

function wasm() {
    countdown(1000000);
}

function play(scene, length) {
    const now = () => { const used = process.cpuUsage(); return (used.user + used.system) / 1000; };
    for (const end = now() + length; now() < end;)
        scene();
}

function pause() {
    fs.writeSync(1, "\n");
    fs.readSync(0, Buffer.alloc(1));
}

if (!isMainThread) {
    play(chain, Number(milliseconds));
    pause();
} else {
    process.dlopen(addon, addonPath);
    play(builtin, 20);
    pause();
    for (const name of chosen.filter(name => name != "worker")) {
        const scene = { chain, builtin, native, allocate, regexp, wasm }[name];
        play(scene, 40);
        process.title = name;
        play(scene, Number(milliseconds));
        process.title = "between";
    }
    if (chosen.includes("worker"))
        new Worker(__filename, { workerData: [addonPath, milliseconds] });
    else
        pause();
}
