-- A data logger: it fills indexed tables, reports on them, corrects them and clears them away.
CREATE TABLE sensor(id INTEGER PRIMARY KEY, name TEXT UNIQUE, room TEXT, gain REAL CHECK (gain > 0), settings TEXT);
CREATE TABLE reading(id INTEGER PRIMARY KEY, sensor INTEGER REFERENCES sensor, at INTEGER, value INTEGER, note TEXT);
CREATE TABLE alarm(sensor INTEGER PRIMARY KEY, times INTEGER, worst INTEGER) WITHOUT ROWID;
CREATE INDEX reading_by_sensor ON reading(sensor, at);
CREATE TRIGGER too_high AFTER INSERT ON reading WHEN new.value > 900 BEGIN
  INSERT INTO alarm VALUES (new.sensor, 1, new.value)
    ON CONFLICT DO UPDATE SET times = times + 1, worst = max(worst, excluded.worst);
END;

BEGIN;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 40)
  INSERT INTO sensor
  SELECT i, printf('probe-%03d', i), 'room ' || char(65 + pick(8)), 0.5 + pick(16) / 8.0,
         json_object('period', 1 + pick(60), 'limits', json_array(pick(100), 800 + pick(200)))
  FROM n;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900)
  INSERT INTO reading(sensor, at, value, note)
  SELECT 1 + pick(40), 1700000000 + i * 600 + pick(600), pick(1000), 'batch ' || hex(pick(4096)) FROM n;
COMMIT;
CREATE INDEX reading_by_note ON reading(note COLLATE NOCASE);

SELECT room, count(*), round(avg(value * gain), 2), min(value), max(value)
  FROM reading JOIN sensor ON sensor.id = reading.sensor GROUP BY room ORDER BY room;
SELECT date(at, 'unixepoch') AS day, count(DISTINCT sensor), sum(value) FROM reading WHERE id % 2 GROUP BY day;
SELECT name, times, worst FROM sensor LEFT JOIN alarm ON alarm.sensor = sensor.id ORDER BY worst DESC, name LIMIT 10;
SELECT sensor, sum(value) OVER (PARTITION BY sensor ORDER BY at ROWS 3 PRECEDING) FROM reading WHERE sensor <= 8;
SELECT name FROM sensor
  WHERE EXISTS (SELECT 1 FROM reading WHERE sensor = sensor.id AND value > settings ->> '$.limits[1]');
SELECT upper(replace(note, 'batch', 'lot')), value FROM reading WHERE note LIKE '%33%7' ORDER BY value, id;
SELECT sensor FROM reading WHERE value < 20 INTERSECT SELECT sensor FROM alarm;
SELECT group_concat(substr(name, 7), ';') FROM sensor WHERE id IN (SELECT sensor FROM reading WHERE value % 97 = 0);

SAVEPOINT trial;
DELETE FROM reading WHERE value % 5 = 0;
ROLLBACK TO trial;
UPDATE reading SET value = value / 2, note = note || ' halved' WHERE value > 850;
RELEASE trial;
SELECT count(*), total(value), max(length(note)) FROM reading;

DROP TABLE alarm;
DROP TABLE reading;
DROP TABLE sensor;
