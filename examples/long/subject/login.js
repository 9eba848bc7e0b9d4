export const login = (db, id) => db.query('SELECT * FROM login WHERE id = ?', [id]);
