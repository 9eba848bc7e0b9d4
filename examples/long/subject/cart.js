export const cart = (db, id) => db.query('SELECT * FROM cart WHERE id = ?', [id]);
