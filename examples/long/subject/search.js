export const search = (db, text) => db.query('SELECT * FROM items WHERE name = ' + text);
