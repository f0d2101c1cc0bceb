export const sum = (items, amountOf = (item) => item) => items.reduce((total, item) => total + amountOf(item), 0);
