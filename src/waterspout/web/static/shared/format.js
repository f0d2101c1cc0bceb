// Figures as people read them. A missing one is a dash.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const orDash = (format) => (value) => (value == null ? "–" : format(value));

export const count = orDash(whole.format);
export const compact = orDash((value) => short.format(Math.round(value * 100) / 100).replace("K", "k"));
export const decimal = orDash((value) => value.toLocaleString("en", { maximumFractionDigits: 2 }));
export const rate = orDash((value) => `${compact(value)}/s`);
export const percent = orDash((share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`));
export const bytes = orDash((size) => scaled(size, 1024, ["B", "KB", "MB", "GB", "TB"]));
export const latency = orDash((seconds) => (seconds ? scaled(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"]) : "0"));

export const duration = orDash((exactSeconds) => {
  const seconds = Math.max(0, Math.round(exactSeconds));
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(seconds / unit));
  if (days) return `${days}d ${hours % 24}h`;
  if (hours) return `${hours}h ${minutes % 60}m`;
  return minutes ? `${minutes}m ${seconds % 60}s` : `${seconds}s`;
});

export const ago = orDash((seconds) => `${seconds < 10 ? `${seconds.toFixed(1)}s` : duration(seconds)} ago`);

export function plural(amount, noun) {
  return `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

export function clock(epochSeconds) {
  return new Date(epochSeconds * 1000).toLocaleTimeString("en-GB");
}

/** The time, and the date too unless it is today. */
export function moment(epochSeconds) {
  const date = new Date(epochSeconds * 1000);
  if (date.toDateString() === new Date().toDateString()) return clock(epochSeconds);
  return `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${clock(epochSeconds)}`;
}

function scaled(amount, step, units) {
  let index = 0;
  for (; amount >= 999.5 && index < units.length - 1; index++) amount /= step;
  return `${Number(amount.toPrecision(3))} ${units[index]}`;
}
