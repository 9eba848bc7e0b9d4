export const orders = (db, id) => db.query('SELECT * FROM orders WHERE id = ?', [id]);
