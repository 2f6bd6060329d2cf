// Amounts and times as people read them.
import { AFTER, BEFORE, profile } from "./profile.js";

const SECONDS = [[3600, "h", 36000], [1, "s"], [1e-3, "ms", 0], [1e-6, "\u00b5s", 0]]; // size, name, least
const LENGTHS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
const BYTES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

export const grouped = (count) => Math.round(count).toLocaleString("en-US");
const digits = (value) => (value >= 100 ? grouped(value) : value.toFixed(value >= 10 ? 1 : 2));

function duration(seconds) {
  if (seconds === 0) return "0 s";

  const [size, name] = SECONDS.find(([unit, , least = 0.1]) => seconds >= (least || unit)) || SECONDS[3];
  return `${digits(seconds / size)} ${name}`;
}

function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), BYTES.length - 1);
  return `${power ? digits(count / 1024 ** power) : grouped(count)} ${BYTES[power]}`;
}

export function amount(value, unit = profile.unit) {
  if (unit === "seconds") return duration(value);
  if (unit === "cores") return `${value.toFixed(value >= 1 ? 2 : 3)} cores`;
  if (unit === "share") return `${value.toFixed(2)}%`;
  if (unit.endsWith("/s")) return `${unit === "bytes/s" ? bytes(value) : digits(value)}/s`;
  return unit === "bytes" ? bytes(value) : grouped(value);
}

// An amount for each second. That of a wait is a number of threads.
export function rate(value) {
  if (profile.unit !== "seconds") return amount(value, `${profile.unit}/s`);
  return `${value > 0 && value < 0.01 ? value.toPrecision(1) : digits(value)} ${profile.is_wait ? "threads" : "cores"}`;
}

export const percent = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(2)}%`;
export const deltaOf = (values) => values[AFTER] - values[BEFORE];
export const signed = (delta) => (delta > 0 ? "+" : delta < 0 ? "\u2212" : "") + amount(Math.abs(delta));

export function describeChange(values) {
  const growth = (deltaOf(values) < 0 ? "\u2212" : "+") + percent(Math.abs(deltaOf(values)), values[BEFORE]);
  const isNew = !values[BEFORE] && values[AFTER];

  return `${amount(values[BEFORE])} \u2192 ${amount(values[AFTER])} (${isNew ? "new" : growth})`;
}

export function describeLength(seconds) {
  const [size, name] = LENGTHS.find(([unit]) => seconds >= unit) || [1e-3, "ms"];
  return `${+(seconds / size).toPrecision(3)} ${name}`;
}

// A time of the profile, in the zone where the page was made, and no finer than `precision` seconds needs.
export function clock(time, precision) {
  const text = new Date(Math.round((profile.start + profile.utc_offset + time) * 1000)).toISOString();
  const length = profile.steps[profile.steps.length - 1][1];
  const end = precision >= 60 ? 16 : precision >= 1 ? 19 : precision >= 0.1 ? 21 : 23;

  return text.slice(length > 12 * 3600 ? 5 : 11, end).replace("T", " ");
}
