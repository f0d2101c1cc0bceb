/** A text that outlasts the page. Where the browser refuses storage, it lasts as long as the page. */
export function stored(name) {
  const key = `waterspout ${name}`;
  let value = unlessRefused(() => localStorage.getItem(key));
  return {
    get: () => value,
    set(text) {
      value = text;
      unlessRefused(() => localStorage.setItem(key, text));
    },
  };
}

function unlessRefused(use) {
  try {
    return use();
  } catch {
    return null;
  }
}
