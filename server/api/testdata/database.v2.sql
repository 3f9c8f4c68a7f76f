-- A database of schema version 2, as `sqlite3 weir.db .dump` wrote it. Every later release must open it.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE schema_versions (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO schema_versions VALUES(1,0,1,'2027-01-04 18:50:53');
INSERT INTO schema_versions VALUES(2,1,1,'2027-01-04 18:50:53');
INSERT INTO schema_versions VALUES(3,2,1,'2027-01-04 18:50:53');
CREATE TABLE state (
    id       BIGINT PRIMARY KEY CHECK (id = 1),
    secret   TEXT   NOT NULL,
    revision BIGINT NOT NULL,
    -- Random for each revision: tells it from one with the same number that a restore has undone.
    stamp    TEXT   NOT NULL
);
INSERT INTO state VALUES(1,'v1:a2d6553c449785dc3e17393f94a0ea1a18a63154f9e765507623a147248f217b',3,'X47CBEU7GD5O2KBOCKHYVL7BA2');
CREATE TABLE revisions (
    revision BIGINT PRIMARY KEY,
    stamp    TEXT   NOT NULL,
    at       BIGINT NOT NULL,
    actor    TEXT   NOT NULL,
    summary  TEXT   NOT NULL
);
INSERT INTO revisions VALUES(1,'MJRVWA2HEFDHG4LPE3T4OPKA3J',1799088646375547,'token:WEIR_ADMIN_TOKEN','created 4 rules');
INSERT INTO revisions VALUES(2,'W277P3B5DLWISNTDD2K6GPB2Y4',1799088646393320,'token:WEIR_ADMIN_TOKEN','deleted free-search');
INSERT INTO revisions VALUES(3,'X47CBEU7GD5O2KBOCKHYVL7BA2',1799088646414708,'token:WEIR_ADMIN_TOKEN','set an override of quota for tenant=initech');
CREATE TABLE changes (
    revision BIGINT NOT NULL,
    rule_id  TEXT   NOT NULL,
    kind     TEXT   NOT NULL,
    added    BIGINT NOT NULL,
    removed  BIGINT NOT NULL,
    PRIMARY KEY (revision, rule_id)
);
INSERT INTO changes VALUES(1,'free-search','created',2,0);
INSERT INTO changes VALUES(1,'capacity','created',0,0);
INSERT INTO changes VALUES(1,'per-key','created',1,0);
INSERT INTO changes VALUES(1,'quota','created',0,0);
INSERT INTO changes VALUES(2,'free-search','deleted',0,2);
INSERT INTO changes VALUES(3,'quota','updated',1,0);
CREATE TABLE rules (
    id         TEXT   NOT NULL,
    since      BIGINT NOT NULL,
    until      BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    body       TEXT   NOT NULL,
    PRIMARY KEY (id, until)
);
INSERT INTO rules VALUES('free-search',1,2,1,'{"id":"free-search","description":"Search on the free plan","scope":"tenant","per":["tenant"],"match":{"endpoint":"/v1/search/**","method":["GET","POST"],"tier":"free"},"except":{"ip":"10.0.0.0/8"},"limit":1000,"window":"1m","burst":200,"algorithm":"token_bucket","regions":"demand","replaces":["default-search"],"costs":[{"match":{"endpoint":"/v1/search/export"},"cost":20}]}');
INSERT INTO rules VALUES('capacity',1,9223372036854775807,1,'{"id":"capacity","scope":"global","limit":50000,"window":"1s","purpose":"capacity","priorities":[{"match":{"endpoint":["/healthz","/payments/callback"]},"priority":"critical"},{"match":{"tier":"paid"},"priority":"high"}],"share":{"by":"tenant","weights":{"acme":3,"globex":1.5}}}');
INSERT INTO rules VALUES('per-key',1,9223372036854775807,1,'{"id":"per-key","scope":"key","limit":3,"window":"1h"}');
INSERT INTO rules VALUES('quota',1,9223372036854775807,1,'{"id":"quota","scope":"tenant","match":{"endpoint":"/q"},"limit":20,"window":"month","timezone":"Europe/Berlin","algorithm":"fixed_window"}');
CREATE TABLE overrides (
    rule_id TEXT   NOT NULL,
    place   BIGINT NOT NULL,
    since   BIGINT NOT NULL,
    until   BIGINT NOT NULL,
    body    TEXT   NOT NULL,
    PRIMARY KEY (rule_id, until, place)
);
INSERT INTO overrides VALUES('free-search',16777216,1,2,'{"match":{"tenant":"acme"},"limit":5000,"expires":"2031-01-01T00:00:00Z","reason":"launch week café"}');
INSERT INTO overrides VALUES('free-search',33554432,1,2,'{"match":{"tenant":"old"},"limit":5000,"expires":"2021-01-01T00:00:00Z","reason":"gone"}');
INSERT INTO overrides VALUES('per-key',16777216,1,9223372036854775807,'{"match":{"key":"fp:86478d0b50b183bc7c035ef9ca7ae6df"},"limit":2}');
INSERT INTO overrides VALUES('quota',0,3,9223372036854775807,'{"match":{"tenant":"initech"},"limit":0,"reason":"unpaid"}');
CREATE TABLE users (
    name          TEXT   PRIMARY KEY,
    role          TEXT   NOT NULL,
    password_hash TEXT   NOT NULL,
    created       BIGINT NOT NULL
);
INSERT INTO users VALUES('ann','editor','$2a$10$9iDfaWJFqn5D7Ha4g1h17eAfQwfveEmWDzgO.sozvrLhyPrAew7TG',1799088646000000);
CREATE TABLE credentials (
    id        TEXT   PRIMARY KEY,
    hash      TEXT   NOT NULL UNIQUE,
    kind      TEXT   NOT NULL,
    name      TEXT   NOT NULL,
    role      TEXT   NOT NULL,
    -- What it ends with: a user or a token that a session was opened by, or a setting that holds a token.
    parent    TEXT   NOT NULL,
    creator   TEXT   NOT NULL,
    created   BIGINT NOT NULL,
    expires   BIGINT NOT NULL,
    revoked   BIGINT NOT NULL
);
INSERT INTO credentials VALUES('2padelgettppgvxt','sha256:36376cc0f266fcd2a280f5f8c0cacffef7b4d47bbe9bb75ede2969b507a7b353','token','WEIR_ADMIN_TOKEN','admin','WEIR_ADMIN_TOKEN','start-up',1799088642000000,9223372036854775807,0);
INSERT INTO credentials VALUES('ekhl5irmzpu3cley','sha256:15f0f8d238634b47b068b183ea5f1849a5e56204faeaf2ea3754cb7c9dd9313b','token','WEIR_WORKER_TOKEN','worker','WEIR_WORKER_TOKEN','start-up',1799088642000000,9223372036854775807,0);
INSERT INTO credentials VALUES('uznb65b225kw2x2c','sha256:364ec325b66a326baec81d86a85d903443ad298bddcdcd49b2b4912c70ea9c95','token','old','viewer','','token:WEIR_ADMIN_TOKEN',1799088646000000,9223372036854775807,1799088646567454);
CREATE TABLE audit (
    id      BIGINT PRIMARY KEY,
    at      BIGINT NOT NULL,
    actor   TEXT   NOT NULL,
    address TEXT   NOT NULL,
    action  TEXT   NOT NULL,
    target  TEXT   NOT NULL,
    detail  TEXT   NOT NULL
);
INSERT INTO audit VALUES(1,1799088642423611,'start-up','','token.create','WEIR_ADMIN_TOKEN','admin');
INSERT INTO audit VALUES(2,1799088642423678,'start-up','','token.create','WEIR_WORKER_TOKEN','worker');
INSERT INTO audit VALUES(3,1799088646375671,'token:WEIR_ADMIN_TOKEN','127.0.0.1','rules.change','revision 1','created 4 rules');
INSERT INTO audit VALUES(4,1799088646393353,'token:WEIR_ADMIN_TOKEN','127.0.0.1','rules.change','revision 2','deleted free-search');
INSERT INTO audit VALUES(5,1799088646414765,'token:WEIR_ADMIN_TOKEN','127.0.0.1','rules.change','revision 3','set an override of quota for tenant=initech');
INSERT INTO audit VALUES(6,1799088646524428,'token:WEIR_ADMIN_TOKEN','127.0.0.1','user.create','ann','editor');
INSERT INTO audit VALUES(7,1799088646547200,'token:WEIR_ADMIN_TOKEN','127.0.0.1','token.create','old','viewer');
INSERT INTO audit VALUES(8,1799088646567479,'token:WEIR_ADMIN_TOKEN','127.0.0.1','token.revoke','old','');
INSERT INTO audit VALUES(9,1799088646584263,'token:WEIR_ADMIN_TOKEN','127.0.0.1','alerts.update','alert settings','');
CREATE TABLE fleet_marks (
    name  TEXT   PRIMARY KEY,
    place BIGINT NOT NULL
);
INSERT INTO fleet_marks VALUES('rolled',7);
INSERT INTO fleet_marks VALUES('head',8);
CREATE TABLE fleet_log (
    place  BIGINT PRIMARY KEY,
    at     BIGINT NOT NULL,
    server TEXT   NOT NULL,
    -- Names the format of body, with its version.
    kind   TEXT   NOT NULL,
    body   TEXT   NOT NULL
);
INSERT INTO fleet_log VALUES(1,1799088642,'B4NLLJUOMZ44EXPU7BULSZRUY3','presence/1','{"roster":{"workers":[{"id":"worker-1","region":"default","revision":0,"degraded":false,"checks_per_second":0,"keys":0,"max_keys":16000000,"version":"dev","check_url":"http://127.0.0.1:24109","address":"127.0.0.1:38950","connected":"2027-01-04T18:50:42.437419828Z","run":"py6elwukddzn5mkejn7zulae5t"}]}}');
INSERT INTO fleet_log VALUES(2,1799088644,'B4NLLJUOMZ44EXPU7BULSZRUY3','presence/1','{"roster":{"workers":[{"id":"worker-1","region":"default","revision":0,"degraded":false,"checks_per_second":0,"keys":0,"max_keys":16000000,"version":"dev","check_url":"http://127.0.0.1:24109","address":"127.0.0.1:38950","connected":"2027-01-04T18:50:42.437419828Z","run":"py6elwukddzn5mkejn7zulae5t"}]}}');
INSERT INTO fleet_log VALUES(3,1799088646,'B4NLLJUOMZ44EXPU7BULSZRUY3','presence/1','{"roster":{"workers":[{"id":"worker-1","region":"default","revision":3,"degraded":false,"checks_per_second":0,"keys":0,"max_keys":16000000,"version":"dev","check_url":"http://127.0.0.1:24109","address":"127.0.0.1:38950","connected":"2027-01-04T18:50:42.437419828Z","run":"py6elwukddzn5mkejn7zulae5t"}]}}');
INSERT INTO fleet_log VALUES(4,1799088648,'B4NLLJUOMZ44EXPU7BULSZRUY3','activity/1','{"counts":[{"t":1799088647,"s":"~latency","c":19,"n":1},{"t":1799088647,"s":"capacity","c":160,"n":20},{"t":1799088647,"s":"quota","c":224,"n":20},{"t":1799088647,"s":"quota","c":226,"n":1},{"t":1799088647,"s":"*","c":224,"n":20},{"t":1799088647,"s":"*","c":226,"n":1},{"t":1799088647,"s":"~latency","c":17,"n":1}],"samples":[{"at":"2027-01-04T18:50:47.618439538Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.618442112Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":19,"quota":true},{"at":"2027-01-04T18:50:47.659189506Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.659192311Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":18,"quota":true},{"at":"2027-01-04T18:50:47.667493011Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.667497167Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":17,"quota":true},{"at":"2027-01-04T18:50:47.680621011Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.680621902Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":15,"quota":true},{"at":"2027-01-04T18:50:47.692796911Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.692818063Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":13,"quota":true},{"at":"2027-01-04T18:50:47.698712014Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.698713195Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":12,"quota":true},{"at":"2027-01-04T18:50:47.715573953Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.715574915Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":9,"quota":true},{"at":"2027-01-04T18:50:47.720974478Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.720975379Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":8,"quota":true},{"at":"2027-01-04T18:50:47.726558066Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.726558787Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":7,"quota":true},{"at":"2027-01-04T18:50:47.733374743Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.733395223Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":6,"quota":true},{"at":"2027-01-04T18:50:47.749743456Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.749745389Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":4,"quota":true},{"at":"2027-01-04T18:50:47.763133017Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.763134108Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":2,"quota":true},{"at":"2027-01-04T18:50:47.779817211Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"limit","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":0,"retry_after_seconds":2347753,"quota":true},{"at":"2027-01-04T18:50:47.673972615Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.673978354Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":16,"quota":true},{"at":"2027-01-04T18:50:47.68607812Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.686080394Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":14,"quota":true},{"at":"2027-01-04T18:50:47.703933491Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.703942715Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":11,"quota":true},{"at":"2027-01-04T18:50:47.70985964Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.709860812Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":10,"quota":true},{"at":"2027-01-04T18:50:47.743064184Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.743066398Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":5,"quota":true},{"at":"2027-01-04T18:50:47.756004745Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.756006648Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":3,"quota":true},{"at":"2027-01-04T18:50:47.769154558Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.76915616Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":1,"quota":true},{"at":"2027-01-04T18:50:47.774533761Z","worker":"worker-1","rule":"capacity","scope":"global","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"counter":"144953939006116312","limit":50000,"remaining":49999,"secondary":true},{"at":"2027-01-04T18:50:47.774534782Z","worker":"worker-1","rule":"quota","scope":"tenant","priority":"normal","outcome":"allowed","weight":1,"request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1},"subject":"acme","counter":"15351970440412863499","limit":20,"remaining":0,"quota":true}]}');
INSERT INTO fleet_log VALUES(5,1799088648,'B4NLLJUOMZ44EXPU7BULSZRUY3','usage/1','{"default":[{"hour":1799085600,"tenant":"acme","rule":"quota","cost":20},{"hour":1799085600,"tenant":"acme","rule":"capacity","cost":20}]}');
INSERT INTO fleet_log VALUES(6,1799088648,'B4NLLJUOMZ44EXPU7BULSZRUY3','presence/1','{"roster":{"workers":[{"id":"worker-1","region":"default","revision":3,"degraded":false,"checks_per_second":21,"keys":2,"max_keys":16000000,"version":"dev","check_url":"http://127.0.0.1:24109","address":"127.0.0.1:38950","connected":"2027-01-04T18:50:42.437419828Z","run":"py6elwukddzn5mkejn7zulae5t"}],"shares":{"default":[{"rule":"capacity","tenant":"acme","priority":"normal","weight":3,"demand":25.387352796165622,"share":57500}]}}}');
INSERT INTO fleet_log VALUES(7,1799088650,'B4NLLJUOMZ44EXPU7BULSZRUY3','presence/1','{"roster":{"workers":[{"id":"worker-1","region":"default","revision":3,"degraded":false,"checks_per_second":0,"keys":2,"max_keys":16000000,"version":"dev","check_url":"http://127.0.0.1:24109","address":"127.0.0.1:38950","connected":"2027-01-04T18:50:42.437419828Z","run":"py6elwukddzn5mkejn7zulae5t"}],"shares":{"default":[{"rule":"capacity","tenant":"acme","priority":"normal","weight":3,"demand":0.032274896855475244,"share":57500}]}}}');
INSERT INTO fleet_log VALUES(8,1799088651,'B4NLLJUOMZ44EXPU7BULSZRUY3','presence/1','{"roster":{"workers":null}}');
CREATE TABLE fleet_runs (
    run    TEXT   PRIMARY KEY,
    number BIGINT NOT NULL,
    at     BIGINT NOT NULL
);
INSERT INTO fleet_runs VALUES('py6elwukddzn5mkejn7zulae5t',1,1799088648);
CREATE TABLE fleet_counts (
    step   BIGINT NOT NULL,
    series TEXT   NOT NULL,
    at     BIGINT NOT NULL,
    class  BIGINT NOT NULL,
    n      BIGINT NOT NULL,
    PRIMARY KEY (step, series, at, class)
);
INSERT INTO fleet_counts VALUES(43200,'~latency',1799064000,17,1);
INSERT INTO fleet_counts VALUES(900,'~latency',1799088300,19,1);
INSERT INTO fleet_counts VALUES(7200,'~latency',1799085600,19,1);
INSERT INTO fleet_counts VALUES(60,'capacity',1799088600,160,20);
INSERT INTO fleet_counts VALUES(7200,'capacity',1799085600,160,20);
INSERT INTO fleet_counts VALUES(43200,'capacity',1799064000,160,20);
INSERT INTO fleet_counts VALUES(900,'quota',1799088300,224,20);
INSERT INTO fleet_counts VALUES(900,'quota',1799088300,226,1);
INSERT INTO fleet_counts VALUES(60,'*',1799088600,224,20);
INSERT INTO fleet_counts VALUES(7200,'*',1799085600,224,20);
INSERT INTO fleet_counts VALUES(60,'*',1799088600,226,1);
INSERT INTO fleet_counts VALUES(60,'quota',1799088600,224,20);
INSERT INTO fleet_counts VALUES(60,'quota',1799088600,226,1);
INSERT INTO fleet_counts VALUES(7200,'quota',1799085600,226,1);
INSERT INTO fleet_counts VALUES(900,'*',1799088300,226,1);
INSERT INTO fleet_counts VALUES(7200,'*',1799085600,226,1);
INSERT INTO fleet_counts VALUES(43200,'*',1799064000,226,1);
INSERT INTO fleet_counts VALUES(7200,'~latency',1799085600,17,1);
INSERT INTO fleet_counts VALUES(60,'~latency',1799088600,19,1);
INSERT INTO fleet_counts VALUES(900,'capacity',1799088300,160,20);
INSERT INTO fleet_counts VALUES(7200,'quota',1799085600,224,20);
INSERT INTO fleet_counts VALUES(43200,'quota',1799064000,224,20);
INSERT INTO fleet_counts VALUES(43200,'quota',1799064000,226,1);
INSERT INTO fleet_counts VALUES(43200,'~latency',1799064000,19,1);
INSERT INTO fleet_counts VALUES(900,'*',1799088300,224,20);
INSERT INTO fleet_counts VALUES(43200,'*',1799064000,224,20);
INSERT INTO fleet_counts VALUES(60,'~latency',1799088600,17,1);
INSERT INTO fleet_counts VALUES(900,'~latency',1799088300,17,1);
CREATE TABLE fleet_tops (
    step   BIGINT NOT NULL,
    series TEXT   NOT NULL,
    at     BIGINT NOT NULL,
    body   TEXT   NOT NULL,
    PRIMARY KEY (step, series, at)
);
INSERT INTO fleet_tops VALUES(900,'quota',1799088300,'{"version":1,"lists":[{"entries":{"acme":{"name":"acme","allowed":20,"refused":1,"rank":1,"rule":"quota","request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1}}}},{},{},{"entries":{"38mxnc23f9b7v":{"name":"acme","allowed":20,"refused":1,"rank":21,"rule":"quota","request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1}}}}]}');
INSERT INTO fleet_tops VALUES(7200,'quota',1799085600,'{"version":1,"lists":[{"entries":{"acme":{"name":"acme","allowed":20,"refused":1,"rank":1,"rule":"quota","request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1}}}},{},{},{"entries":{"38mxnc23f9b7v":{"name":"acme","allowed":20,"refused":1,"rank":21,"rule":"quota","request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1}}}}]}');
INSERT INTO fleet_tops VALUES(43200,'quota',1799064000,'{"version":1,"lists":[{"entries":{"acme":{"name":"acme","allowed":20,"refused":1,"rank":1,"rule":"quota","request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1}}}},{},{},{"entries":{"38mxnc23f9b7v":{"name":"acme","allowed":20,"refused":1,"rank":21,"rule":"quota","request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1}}}}]}');
INSERT INTO fleet_tops VALUES(900,'*',1799088300,'{"version":1,"lists":[{"entries":{"acme":{"name":"acme","allowed":20,"refused":1,"rank":1,"rule":"quota","request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1}}}},{},{},{}]}');
INSERT INTO fleet_tops VALUES(7200,'*',1799085600,'{"version":1,"lists":[{"entries":{"acme":{"name":"acme","allowed":20,"refused":1,"rank":1,"rule":"quota","request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1}}}},{},{},{}]}');
INSERT INTO fleet_tops VALUES(900,'capacity',1799088300,'{"version":1,"lists":[{},{},{},{}]}');
INSERT INTO fleet_tops VALUES(43200,'capacity',1799064000,'{"version":1,"lists":[{},{},{},{}]}');
INSERT INTO fleet_tops VALUES(43200,'*',1799064000,'{"version":1,"lists":[{"entries":{"acme":{"name":"acme","allowed":20,"refused":1,"rank":1,"rule":"quota","request":{"tenant":"acme","endpoint":"/q","priority":"normal","cost":1}}}},{},{},{}]}');
INSERT INTO fleet_tops VALUES(7200,'capacity',1799085600,'{"version":1,"lists":[{},{},{},{}]}');
CREATE TABLE fleet_usage (
    step    BIGINT NOT NULL,
    hour    BIGINT NOT NULL,
    tenant  TEXT   NOT NULL,
    rule_id TEXT   NOT NULL,
    region  TEXT   NOT NULL,
    cost    BIGINT NOT NULL,
    PRIMARY KEY (step, hour, tenant, rule_id, region)
);
INSERT INTO fleet_usage VALUES(3600,1799085600,'acme','capacity','default',20);
INSERT INTO fleet_usage VALUES(3600,1799085600,'acme','quota','default',20);
INSERT INTO fleet_usage VALUES(86400,1799020800,'acme','capacity','default',20);
INSERT INTO fleet_usage VALUES(86400,1799020800,'acme','quota','default',20);
CREATE TABLE fleet_windows (
    counter BIGINT NOT NULL,
    region  TEXT   NOT NULL,
    ends    BIGINT NOT NULL,
    body    TEXT   NOT NULL,
    PRIMARY KEY (counter, region)
);
CREATE TABLE fleet_alerting (
    id         BIGINT PRIMARY KEY CHECK (id = 1),
    settings   TEXT   NOT NULL,
    watcher    TEXT   NOT NULL,
    lease_ends BIGINT NOT NULL
);
INSERT INTO fleet_alerting VALUES(1,'{"version":1,"webhook":"","refused_percent":40,"min_checks":50,"quota_percent":90,"shedding":true,"workers":true,"for_seconds":30}','B4NLLJUOMZ44EXPU7BULSZRUY3',0);
CREATE TABLE fleet_alerts (
    kind      TEXT   NOT NULL,
    subject   TEXT   NOT NULL,
    fired     BIGINT NOT NULL,
    -- Zero while it fires.
    resolved  BIGINT NOT NULL,
    -- When it lapses unless it is seen again, for alerts that can go unobserved.
    lapses    BIGINT NOT NULL,
    message   TEXT   NOT NULL,
    -- How many of its two notices, firing and recovery, are dealt with; and how many the webhook took.
    notices   BIGINT NOT NULL,
    delivered BIGINT NOT NULL,
    PRIMARY KEY (kind, subject, fired)
);
INSERT INTO fleet_alerts VALUES('quota','quota / acme',1799088648,0,1801436400,'Tenant acme has used 100% of its quota of 20 under rule quota.',1,0);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('schema_versions',3);
CREATE INDEX revisions_by_time ON revisions (at);
CREATE INDEX changes_by_rule ON changes (rule_id, revision);
CREATE INDEX rules_by_since ON rules (since);
CREATE INDEX rules_by_until ON rules (until) WHERE until < 9223372036854775807;
CREATE INDEX overrides_by_since ON overrides (since);
CREATE INDEX overrides_by_until ON overrides (until) WHERE until < 9223372036854775807;
CREATE INDEX credentials_by_parent ON credentials (parent);
CREATE INDEX fleet_usage_by_tenant ON fleet_usage (tenant, step, hour);
CREATE INDEX fleet_alerts_by_notices ON fleet_alerts (notices);
COMMIT;
