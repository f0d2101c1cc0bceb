// Days and hours are the log's own. They are handled as UTC, so that the browser's zone can't shift them.

const writer = (parts) => new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...parts });
const DAY = writer({ day: "numeric", month: "short", year: "numeric" });
const WEEKDAY = writer({ weekday: "short", day: "numeric", month: "short", year: "numeric" });
const MONTH = writer({ month: "long", year: "numeric" });
const HOUR_SECONDS = 3600;
const DAY_SECONDS = 24 * HOUR_SECONDS;

const ofSeconds = (format) => (seconds) => format.format(seconds * 1000);
const hourTick = ofSeconds(writer({ hour: "2-digit", minute: "2-digit" }));
const dayTick = ofSeconds(writer({ day: "numeric", month: "short" }));
const monthTick = ofSeconds(writer({ month: "short", year: "numeric" }));
const axis = (label, tick, unitSeconds, steps) => ({
  label: ofSeconds(label),
  tick,
  steps: steps.map((step) => step * unitSeconds),
  isUtc: true,
});

export const TIME_AXES = {
  hour: axis(
    writer({ weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" }),
    (seconds) => (seconds % DAY_SECONDS ? hourTick(seconds) : dayTick(seconds)),
    HOUR_SECONDS,
    [1, 2, 3, 6, 12, 24],
  ),
  day: axis(WEEKDAY, dayTick, DAY_SECONDS, [1, 2, 3, 4, 7, 15, 30, 60, 90, 180, 365]),
  // To uPlot, 30 days are a month and 365 a year.
  month: axis(MONTH, monthTick, DAY_SECONDS, [
    30,
    60,
    90,
    180,
    ...[1, 2, 5, 10, 25, 50, 100, 1000, 5000].map((years) => years * 365),
  ]),
};

export const day = (iso) => WEEKDAY.format(new Date(iso));
export const month = (iso) => MONTH.format(new Date(iso));
export const range = ({ since, until }) => DAY.formatRange(new Date(since), new Date(until));
